
colours$
pixelspixels/float"Cast*
toU
pixels/float
pixels/redpixels/greenpixels/blue"Split*
axis*
split000S
pixels/blue
pixels/green

pixels/red
pixels/bgrpixels/sizes"Concat*
axis&

pixels/bgrpixels/planes"	NHWC2NCHW1
pixels/planes
pixels/scalepixels/scaled"Mul(
pixels/scaled
pixels/shiftdata"Add.
data
conv_w
conv_bconv"Conv*

kernel
convconv"Relu%
convpool"AveragePool*

kernel
pool
fc_w
fc_bfc"FC
fcprob"Softmax2*
netbrew.labels"["blue", "green", "red"]2+
netbrew.input_dtypes"{"pixels": "uint8"}2Ã
netbrew.preprocessing"©[{"name": "Decode", "arguments": {"to_pil": false}}, {"name": "Resize", "arguments": {"size": 10, "interpolation": 2}}, {"name": "CenterCrop", "arguments": {"size": 8}}]2ë
netbrew.baked_preprocessing"Ë[{"name": "RgbToBgr", "arguments": {"is_hwc": null}}, {"name": "Normalize", "arguments": {"mean": [100.0, 110.0, 120.0], "std": [50.0, 60.0, 70.0], "is_hwc": true}}, {"name": "HWC2CHW", "arguments": {}}]2
netbrew.format_version:pixels:conv_w:conv_b:fc_w:fc_b:pixels/scale:pixels/shiftBprob