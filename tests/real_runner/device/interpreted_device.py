"""A vLLM platform that runs the wheel's own GPU worker, model runner and samplers on a CPU, in Triton's interpreter.

With this folder on `PYTHONPATH`, vLLM finds it as an installed plugin. It says nothing of CUDA graphs or of speed.
"""


def platform():
    return "interpreted_platform.InterpretedPlatform"
