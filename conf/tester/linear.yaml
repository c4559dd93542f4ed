name: linear
_target_: rnnp.testers.LinearProbe
penalty: 1.0
steps: 40
