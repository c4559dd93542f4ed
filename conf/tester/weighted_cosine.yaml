name: weighted_cosine
_target_: rnnp.testers.SimilarityWeighted
similarity: cosine
temperature: 0.2
