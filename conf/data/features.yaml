name: features
path: null # an .npz file with the arrays `features` and `labels`
