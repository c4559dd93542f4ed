name: weighted_l2
_target_: rnnp.testers.SimilarityWeighted
similarity: l2
temperature: 0.4
