name: coteaching_plus
_target_: rnnp.testers.CoTeachingPlus
assumed_noise: 0.4
steps: 3
rate: 1e-4
