"""Classifies a turn as small talk by its embedding as well as its spelling."""

from math import isfinite

from django.conf import settings

from ..query_embedding import QueryEmbeddingCache
from ..text.small_talk import SmallTalkPrediction, classify_small_talk, load_small_talk_weights
from .intent import classify_intent

# "What cheers me up?" has only words of small talk, but it asks about the user.
MAX_PERSONAL_LOG_ODDS = 0.5


def classify_turn(text: str, embeddings: QueryEmbeddingCache) -> SmallTalkPrediction:
    prediction, model = classify_small_talk(text), load_small_talk_weights()["meaning"]
    if not isfinite(prediction.log_odds) or model["embedder"] != settings.RECALL_EMBEDDER:
        return prediction
    if not (embedding := embeddings.get_embedding(text)):
        return prediction
    if classify_intent(embedding.vector).personal > MAX_PERSONAL_LOG_ODDS:
        return prediction._replace(log_odds=float("-inf"))
    bias, spelling_weight, *weights = model["weights"]
    log_odds = bias + spelling_weight * prediction.log_odds + embedding.vector @ weights
    return prediction._replace(log_odds=float(log_odds))
