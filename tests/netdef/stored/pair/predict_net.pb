
tiny.
data
conv_w
conv_bconv"Conv*

kernel
convconv"Relu
conv
fc_w
fc_bout"FC:data:conv_w:conv_b:fc_w:fc_bBout