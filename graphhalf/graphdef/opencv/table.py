"""How each release of OpenCV has computed each variant of an op in a `.pb`. Tests run every line.

The table chooses how a graph is given to OpenCV, and it holds the known faults. It never claims
that a model runs: only a check does. `variants/` names the variant of each node.

A line starts with a verdict for each of 4.5, 4.10, 4.14, 5.0 and 5.1: `y` is right, `1` is right on
a batch of one only, `n` is refused, and `w` is wrong with no error.
"""

RIGHT, ONE_AT_A_TIME, UNKNOWN, REFUSED, WRONG = "y", "1", "?", "n", "w"
"""The verdicts, from the mildest to the gravest. A variant that is not listed is unknown."""

_LINES = """
yyyyn a .pb
yyyyy an input that is a matrix | an input that is a sequence | an input that is an image
nnnnn a scalar input | a Const in both files

yyyyy Abs | ClipByValue | Cos | Elu | Erf | Exp | LeakyRelu | Log | Relu | Relu6 | Selu | Sigmoid
yyyyy Sin | Softplus | Softsign | Sqrt | Square | Tanh | Maximum as a leaky ReLU
nyyyy Reciprocal
nnnnn Cast | Neg | Rsqrt | Maximum | Minimum

yyyyy Conv2D | Conv2D in groups | Conv2D with explicit padding | DepthwiseConv2dNative | a bias
yyyyy a dilated Conv2D | a dilated DepthwiseConv2dNative | the end of a dilated convolution
yyyyy Conv2DBackpropInput with SAME padding | Conv2DBackpropInput with VALID padding
yyyyy Conv2DBackpropInput with SAME padding and gaps between its windows
wwwww Conv2D with dilations
yyyyy MatMul | MatMul with a transposed kernel first
wwwww MatMul with transpose_b
yyyyy a batch norm | LRN of an image
yyyyy MaxPool with SAME padding | MaxPool with VALID padding
yyyyy AvgPool with SAME padding | AvgPool with VALID padding

yyyyy adding one value | subtracting one value | multiplying by one value | dividing by one value
yyyyy adding a tensor | subtracting a tensor | multiplying by a tensor | dividing by a tensor
yyyyy taking the max with a tensor | taking the min with a tensor
yyyyy multiplying by a value for each channel | dividing by a value for each channel
1111y adding a value for each channel | subtracting a value for each channel
yyy1y adding a value for each channel after a convolution
nnnnn adding a value for each channel, on several at once
1111y multiplying by one pixel
wwwww Sub with the constant first | RealDiv with the constant first

yyyyy Softmax of a matrix | Softmax of an image with axis 1 | Softmax of a sequence with axis 2
nyyyy Softmax of a sequence
ywwww Softmax of an image
yyyyy L2Normalize of a matrix | L2Normalize of an image
yyyyy Mean of an image over (1, 2) | Mean of an image over (1, 2), keeping the axes
yyyyy Sum of an image over (1, 2) | Sum of an image over (1, 2), keeping the axes
yyyyy Max of an image over (1, 2) | Max of an image over (1, 2), keeping the axes
yyyyy Mean of an image over (3,), keeping the axes | Sum of an image over (3,), keeping the axes
yyyyy Max of an image over (3,), keeping the axes

yyyyy Reshape of a matrix to a matrix | Reshape of a matrix to a sequence
yyyyy Reshape of a sequence to a matrix | Reshape of a sequence to a sequence
yyyyy Reshape of an image to a matrix | Reshape of an image to a sequence
yyyyy Reshape of a matrix to one pixel | Reshape of a sequence to four axes
yyyyy Flatten of a sequence | Flatten of an image | Squeeze of an image
yyyyy Transpose (0, 2, 1) of a sequence | Transpose (0, 2, 3, 1) of NCHW planes
yyyyy Transpose (0, 3, 1, 2) of an image | Transpose (0, 3, 2, 1) of an image
yyyyy Transpose (0, 1) of a matrix | Transpose (0, 1, 2) of a sequence
wwwww Transpose (0, 2, 1, 3) of an image
yyyyy ConcatV2 of a matrix | ConcatV2 of a sequence | ConcatV2 of an image
yyyyy Split of a matrix | Split of a sequence | Split of an image
yyyyy Slice of a matrix | Slice of a sequence | Slice of an image
yyyyy StridedSlice of a sequence | StridedSlice of an image
yyyyy Pad of a sequence | Pad of an image | MirrorPad of an image, REFLECT
wwwww MirrorPad of an image, SYMMETRIC

yyyyy ResizeBilinear | ResizeBilinear with align_corners | ResizeBilinear with half_pixel_centers
yyyyy ResizeNearestNeighbor with align_corners
yyyyy ResizeNearestNeighbor | ResizeNearestNeighbor with half_pixel_centers
yyyyy ResizeBilinear by factors | ResizeBilinear with half_pixel_centers by factors
yyyyy ResizeNearestNeighbor by factors | ResizeNearestNeighbor with half_pixel_centers by factors

yyyyy PriorBox | ConcatV2 of prior boxes | DetectionOutput
"""

VARIANTS = {
    variant: verdicts
    for verdicts, _, variants in (line.partition(" ") for line in _LINES.splitlines() if line)
    for variant in variants.split(" | ")
}
