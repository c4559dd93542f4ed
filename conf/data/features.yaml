name: features
_target_: rnnp.data.sources.feature_file.FeatureFile
path: null # an .npz file with the arrays `features` and `labels`
val_path: null # in training, a file of validation classes; by default some of `path` are held out
