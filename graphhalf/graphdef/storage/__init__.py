"""The nodes that store a weight in each codec, and the way back to float32."""
