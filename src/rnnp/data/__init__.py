"""The way from images to episodes: data sets, the caches, the sampler and the noise models."""
