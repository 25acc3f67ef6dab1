"""Each replica's part: one worker for each cluster runs the passes and writes the binding."""
