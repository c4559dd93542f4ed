name: jocor
_target_: rnnp.testers.JoCoR
assumed_noise: 0.4
steps: 3
rate: 1e-4
agreement: 0.5
