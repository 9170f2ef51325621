"""The kernel family of each ONNX op: `OperatorInfo.type`, and the colour of a node."""

_MEMBERS = {
    "UnaryOp": """Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh Elu Erf
        Exp Expm1 Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal
        RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh
        ThresholdedRelu""",
    "BinaryOp": """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal GeGLU Greater GreaterOrEqual Less
        LessOrEqual Max Mean Min Mod Mul Or PRelu Pow RotaryEmbedding StringConcat Sub Sum SwiGLU Where Xor""",
    "Convolution": "CausalConvWithState Conv ConvInteger ConvTranspose DeformConv QLinearConv",
    "MatMul": "Attention Det Einsum Gemm GroupedMatMul LinearAttention MatMul MatMulInteger QLinearMatMul",
    "Pooling": "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool MaxUnpool",
    "Reduction": """ArgMax ArgMin CumProd CumSum LogCumSumExp NegativeLogLikelihoodLoss ReduceL1 ReduceL2 ReduceLogSum
        ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare SoftmaxCrossEntropyLoss
        TfIdfVectorizer TopK Unique""",
    "Normalization": """BatchNormalization GroupNormalization Hardmax InstanceNormalization LRN LayerNormalization
        LogSoftmax LpNormalization MeanVarianceNormalization RMSNormalization Softmax""",
    "Shape": "Dropout Flatten Identity Reshape Shape Size Squeeze Unsqueeze",
    "Movement": """CenterCropPad Col2Im Compress Concat ConcatFromSequence DepthToSpace Expand Gather GatherElements
        GatherND NonZero OneHot Pad ReverseSequence Scatter ScatterElements ScatterND SequenceAt SequenceConstruct
        SequenceErase SequenceInsert SequenceLength Slice SpaceToDepth Split SplitToSequence StringNormalizer
        StringSplit TensorScatter Tile Transpose Trilu""",
    "Signal": "AffineGrid DFT GridSample ImageDecoder Resize STFT Upsample",
    "Source": """Bernoulli BlackmanWindow Constant ConstantOfShape EyeLike HammingWindow HannWindow MelWeightMatrix
        Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range SequenceEmpty""",
    "Recurrent": "GRU LSTM RNN",
    "Quantization": "DequantizeLinear DequantizePacked DynamicQuantizeLinear Pack QuantizeLinear Unpack",
    "Control": "If Loop Optional OptionalGetElement OptionalHasElement Scan SequenceMap",
    "Detection": "MaxRoiPool NonMaxSuppression RoiAlign",
}

OTHER = "Other"
"""The family of an op that opscope does not know, or that came with a newer `onnx` package than this table."""

FAMILIES = (*_MEMBERS, OTHER)
FAMILY_OF = {op: family for family, members in _MEMBERS.items() for op in members.split()}
