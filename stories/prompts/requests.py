"""Send a story prompt to a model, and charge the call to the story."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from memoryproject.core.database import release_connection
from memoryproject.llm import calls
from memoryproject.llm.catalog import Model

from ..costs import charge_target
from ..models import Story
from .fitting import build_request, has_small_context
from .outputs import bound_output_model


def request_output[Output: BaseModel](
    story: Story,
    step: str,
    model: Model,
    output_model: type[Output],
    max_tokens: int,
    texts: Mapping[str, str],
    **fixed_context: Any,
) -> tuple[Output, dict[str, str]]:
    """Return the model's output for the prompt of `step`, and `texts` as truncated to fit the prompt."""
    request, truncated_texts = build_request(model, step, max_tokens, texts, **fixed_context)
    output_model = bound_output_model(output_model) if has_small_context(model) else output_model
    release_connection()
    with charge_target.set((story.pk, step)):
        output = calls.generate_structured_output(
            model, request, output_model, owner_id=story.owner_id, purpose=f"story {step}"
        )
    return output, truncated_texts
