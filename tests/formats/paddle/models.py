"""The Paddle-Lite models of the corpus."""

from tests.corpus import load_case

FOR_X86 = ["fused_conv_v27_meta1", "fused_conv_x86", "squeezenet_x86_int8", "tiny_conv_x86", "tiny_conv_x86_meta1"]
ON_ANY_HOST = ["multiclass_nms3", "shape_op"]
FOR_ARM = [
    "fused_conv_arm",
    "fused_conv_arm_int16",
    "tiny_conv_arm",
    "wild_face_detector_arm",
    "wild_mask_classifier_arm",
    "wild_pyramidbox_nms_arm",
]
MODELS = FOR_X86 + ON_ANY_HOST + FOR_ARM


def case(name):
    """The model's path, its feeds and its right outputs."""
    path, feeds, right = load_case(f"corpus/paddle/{name}")
    return path.with_name("model.nb"), feeds, right
