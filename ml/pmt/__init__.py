"""PMT, the Pretrained Mobility Transformer (Wu, He, Wang and Wang, 2024). README.md maps the paper to this code."""
