"""From files and prompts to vectors. Nothing here imports torch until a model has to run."""
