name: features
_target_: rnnp.data.sources.feature_file.FeatureFile
path: null # an .npz file with the arrays `features` and `labels`
val_path: null # a file of validation classes, for training or for normalize=best
