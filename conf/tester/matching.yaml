name: matching
_target_: rnnp.testers.Matching
temperature: 0.3
