"""Real vLLM servers with random weights, and the traffic that they are measured under."""
