"""Scores what a configured model learns: python -m benchmarks.learning [--connection ID] [--model NAME] [-v2]"""

import os
import sys

import django

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryproject.settings")
    django.setup()
    from .command import Command

    Command().run_from_argv(["python -m", "benchmarks.learning", *sys.argv[1:]])
