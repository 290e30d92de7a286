from conversations.models import Version
from memoryproject.accounts.registry import ReferenceMapping, reference_mappings, register_erased_model

from .models import ForgetProposal

register_erased_model(ForgetProposal, "tools.forgetproposal", title="proposals to forget")
reference_mappings["messages"] = ReferenceMapping(Version)
