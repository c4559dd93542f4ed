name: weighted_l1
_target_: rnnp.testers.SimilarityWeighted
similarity: l1
temperature: 0.2
