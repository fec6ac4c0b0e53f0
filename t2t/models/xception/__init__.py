"""Xception (Chollet, 2017), which classifies images with separable convolutions."""

from t2t.models.family import IMAGE_CLASSIFIER

FAMILY = IMAGE_CLASSIFIER.but(
    architecture=("init_stride", "kernel_height", "kernel_width"),
    adjustable=("dropout",),
    tf1_converter="t2t.models.xception.tf1_names",
    suits_bfloat16=True,
)
