"""ONNX's operators that hold no products, by name.

An operator that is in no list here, and has no formula, ends up in `uncounted`.
"""

from effprobe.results.counts import Kind


def _names(standard: str, microsoft: str = "", blocked: str = "", ml: str = "") -> frozenset[str]:
    return frozenset(
        standard.split()
        + [f"com.microsoft::{name}" for name in microsoft.split()]
        + [f"com.microsoft.nchwc::{name}" for name in blocked.split()]
        + [f"ai.onnx.ml::{name}" for name in ml.split()]
    )


VIEWS = _names("Identity Reshape Squeeze Unsqueeze Flatten Dropout", "ExpandDims")

RANDOM = _names(
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial"
)

DEQUANTIZING = _names("DequantizeLinear", "DequantizeLinear")

SELECTING = {
    **dict.fromkeys(
        _names("Gather GatherElements GatherND Slice Compress", "GatherND GatherBlockQuantized"),
        (0,),
    ),
    **dict.fromkeys(_names("", "EmbedLayerNormalization QEmbedLayerNormalization"), (2, 3, 4)),
}
"""Of these inputs, they read only as many elements as they return."""

SIZED_BY_FLOATS = _names("Resize Upsample Range OneHot", "Range")

SHAPING_FROM = {
    **dict.fromkeys(_names("NonZero NonMaxSuppression Unique Range ConstantOfShape", "Range"), 0),
    **dict.fromkeys(_names("Reshape Expand Tile Slice Split Pad Resize Upsample TopK Compress"), 1),
}
"""The first of the inputs whose values decide the shape of the result."""

LEARNED = {
    **dict.fromkeys(_names("BatchNormalization"), (0, 1, 2)),
    **dict.fromkeys(_names("", "QLinearAdd QLinearMul"), (0, 3)),
    **dict.fromkeys(_names("", "QEmbedLayerNormalization"), (2, 3, 4, 5, 6)),
    **dict.fromkeys(
        DEQUANTIZING
        | SIZED_BY_FLOATS
        | _names(
            "QuantizeLinear RotaryEmbedding Gather Slice Pad Clip CastLike",
            "QuantizeLinear RotaryEmbedding GatherBlockQuantized",
        ),
        (0,),
    ),
}
"""The inputs that may hold parameters, where not all do."""

_BY_KIND: dict[Kind, frozenset[str]] = {
    "element-wise": DEQUANTIZING
    | _names(
        """
        Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
        BitwiseXor Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual
        HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul
        Neg Not Or PRelu Pow Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
        Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Trilu Where Xor QuantizeLinear
        DynamicQuantizeLinear RotaryEmbedding GridSample RoiAlign Resize Upsample Affine ImageScaler
        """,
        """
        BiasAdd BiasGelu BiasSplitGelu BiasDropout FastGelu Gelu QuickGelu QLinearAdd QLinearMul
        QLinearLeakyRelu QLinearSigmoid QLinearWhere QuantizeLinear RotaryEmbedding GridSample
        CropAndResize Trilu MulInteger
        """,
        "Upsample",
        ml="Binarizer Imputer Scaler",
    ),
    "normalisation": _names(
        """
        BatchNormalization GroupNormalization InstanceNormalization LayerNormalization LRN
        LpNormalization MeanVarianceNormalization RMSNormalization SimplifiedLayerNormalization
        Softmax LogSoftmax Hardmax
        """,
        """
        SkipLayerNormalization SkipSimplifiedLayerNormalization EmbedLayerNormalization
        QEmbedLayerNormalization GroupNorm SkipGroupNorm BiasSoftmax QLinearSoftmax
        """,
        ml="Normalizer",
    ),
    "reduction": _names(
        """
        ArgMax ArgMin AveragePool MaxPool LpPool GlobalAveragePool GlobalLpPool GlobalMaxPool
        MaxRoiPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
        ReduceProd ReduceSum ReduceSumSquare CumSum CumProd TopK NonZero NonMaxSuppression Unique
        NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
        """,
        "NhwcMaxPool QLinearAveragePool QLinearGlobalAveragePool QLinearReduceMean",
        "AveragePool MaxPool GlobalAveragePool GlobalMaxPool",
        ml="TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
    ),
    "data movement": (VIEWS | RANDOM)
    | _names(
        """
        Cast CastLike Concat Split Slice Transpose Expand Tile Pad CenterCropPad Gather
        GatherElements GatherND Compress Scatter ScatterElements ScatterND TensorScatter OneHot
        DepthToSpace SpaceToDepth Col2Im MaxUnpool ReverseSequence ConstantOfShape Range EyeLike
        HannWindow HammingWindow BlackmanWindow SequenceAt SequenceConstruct SequenceEmpty
        SequenceErase SequenceInsert SequenceLength SplitToSequence ConcatFromSequence
        StringNormalizer StringConcat StringSplit TfIdfVectorizer
        """,
        "GatherND GatherBlockQuantized QLinearConcat Pad Range RelativePositionBias Tokenizer",
        "ReorderInput ReorderOutput",
        ml="""
        ArrayFeatureExtractor CastMap CategoryMapper FeatureVectorizer LabelEncoder OneHotEncoder
        ZipMap
        """,
    ),
}

KINDS = {name: kind for kind, names in _BY_KIND.items() for name in names}
