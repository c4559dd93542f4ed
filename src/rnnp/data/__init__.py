"""From images to episodes: sources, the image store, the feature cache, the sampler."""
