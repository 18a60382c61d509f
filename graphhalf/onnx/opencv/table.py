"""Which releases of OpenCV compute each form of an ONNX node rightly. Tests run every line.

The verdicts are for 4.5, 4.10, 4.14, 5.0 and 5.1: `y` is right, `1` right on a batch of one only,
`n` refused or wrong, and `?` unknown. `forms.py` names the forms.
"""

from graphhalf.core.releases import read_table

VARIANTS = read_table("""
nyyyy an ONNX file
yyyyy an input
?nn?? an output that is a constant
yyyyy Constant of constants | Cast of constants | Mul of constants
?yyyy Add of constants | Sub of constants | Floor of constants | Slice of constants
?11yy Shape of sizes | Slice of sizes | Gather of sizes | Concat of sizes | Cast of sizes
?11yy Mul of sizes | Expand of sizes | Reshape of sizes | Identity of sizes
???yy Shape of sizes with open sizes
???yy Slice of sizes with open sizes | Gather of sizes with open sizes
???yy Concat of sizes with open sizes | Cast of sizes with open sizes

yyyyy Abs | Clip | Cos | Elu | Erf | Exp | LeakyRelu | Log | Neg | Reciprocal | Relu | Selu
yyyyy Sigmoid | Sin | Softplus | Softsign | Sqrt | Tanh | Identity

yyyyy Conv on rank 4 | ConvTranspose on rank 4
yyyyy ConvTranspose on rank 4 with output_padding
?nyyy Conv on rank 4 with no kernel_shape
yyyyy BatchNormalization on rank 4 | LRN on rank 4
yyyyy MaxPool on rank 4 | MaxPool on rank 4 with uneven pads
yyyyy AveragePool on rank 4 | AveragePool on rank 4 with uneven pads
yyyyy GlobalAveragePool on rank 3 | GlobalAveragePool on rank 4
yyyyy GlobalMaxPool on rank 3 | GlobalMaxPool on rank 4
yyyyy MatMul on rank 2 with a kernel of rank 2 | MatMul on rank 3 with a kernel of rank 2
yyyyy MatMul on rank 4 with a kernel of rank 2 | MatMul on rank 4 with a tensor of rank 4
yyyny Conv on rank 4 with SAME_UPPER
yyyny MaxPool on rank 4 with SAME_UPPER | AveragePool on rank 4 with SAME_UPPER
yyyyy Gemm on rank 2 with a kernel of rank 2
?11yy LSTM | GRU
nnn?? Loop

yyyyy Add of tensors | Add with a constant | Add with one value | Add with broadcasting
yyyyy Sub of tensors | Sub with a constant | Sub with one value | Sub with broadcasting
yyyyy Mul of tensors | Mul with a constant | Mul with one value | Mul with broadcasting
yyyyy Add with one value first | Mul with one value first | Mul with a constant that is broadcast
yyyyy Div of tensors | Div with broadcasting | Div with one value first
yyyyy Max of tensors | Max with one value | Min of tensors | Min with one value
?yyyy HardSigmoid | HardSwish | PRelu with a constant | Reshape of constants
?yyyy Div with one value | Sub with one value first
yyyyy Pow with one value | Sum of tensors
?yyny Mul with a map of one channel

yyyyy Softmax | Softmax by default | Softmax along an inner axis
yyyyy ReduceMax on rank 2 | ReduceMax on rank 3 | ReduceMax on rank 4
yyyyy ReduceMean on rank 2 | ReduceMean on rank 3 | ReduceMean on rank 4
yyyyy ReduceSum on rank 2 | ReduceSum on rank 3 | ReduceSum on rank 4

yyyyy Flatten | Flatten with open sizes | Reshape | Reshape with open sizes
yyyyy Transpose | Slice | Expand | Expand with open sizes
?11yy Squeeze
?1yyy SpaceToDepth | DepthToSpace
yyyyy Concat on rank 2 | Concat on rank 3 | Concat on rank 4
yyyyy Split on rank 2 | Split on rank 3 | Split on rank 4
yyyyy Gather with indices of rank 1
yyyyy Pad on rank 3, constant | Pad on rank 4, constant | Pad on rank 4, reflect
yyyyy Resize on rank 4, linear, asymmetric | Resize on rank 4, linear, half_pixel
yyyyy Resize on rank 4, linear, align_corners | Resize on rank 4, nearest, asymmetric, floor
yyyyy Resize on rank 4, nearest, tf_half_pixel_for_nn, floor
yyyny Resize on rank 4, linear, of one row
""")
