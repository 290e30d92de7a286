"""How well the disclosure detector separates revealing replies from innocent ones. The cases are model-labelled."""
