name: nearest_k
_target_: rnnp.testers.NearestK
k: 5
