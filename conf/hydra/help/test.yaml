defaults: [usage, _self_]

footer: |-
  rnnp test +tester=rnnp noise=0.2
  rnnp test tester=nnp,rnnp noise=0,0.2,0.4 -m
  rnnp test experiment=table1 -m
