"""Code shared by facts, the profile and the summary: the job queue and the validation of model output."""
