"""Files in, samples out: decoding recordings and stretches of them."""
