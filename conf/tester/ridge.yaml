name: ridge
_target_: rnnp.testers.Ridge
penalty: 0.3
