"""A fully connected network that classifies images."""

from t2t.models.family import IMAGE_CLASSIFIER

FAMILY = IMAGE_CLASSIFIER.but(
    adjustable=("dropout",), tf1_names={r"body/(layer_\d+/\w+)": r"\1"}, suits_bfloat16=True
)
