name: features
_target_: rnnp.data.sources.feature_file.FeatureFile
path: null # Name an .npz file with the arrays `features` and `labels`.
val_path: null # Training and normalize=best take their validation classes from this file.
