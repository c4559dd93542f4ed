name: folder
_target_: rnnp.data.sources.own_folder.OwnFolder
path: null # Name a folder of <class>/* or {train,val,test}/<class>/*, or a CSV file of path,label.
depth: 1 # The class folders lie so many levels down.

# If the data has no splits, these shares of its classes are drawn at random, and the rest train.
val_share: 0.2
test_share: 0.2
seed: 0 # The split has its own seed, so that the run's `seed` never moves a class to another split.
