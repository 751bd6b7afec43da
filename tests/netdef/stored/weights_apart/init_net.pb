2
netbrew.weights_apart2
netbrew.format_version*conv_w"GivenTensorFill*
shape0000$conv_b"GivenTensorFill*	
shape0$fc_w"GivenTensorFill*
shape00"fc_b"GivenTensorFill*	
shape0