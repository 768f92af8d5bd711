"""`run_synthesis`: Gram-matched images for a folder of photographs."""
