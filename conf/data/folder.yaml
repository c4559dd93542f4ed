name: folder
_target_: rnnp.data.sources.own_folder.OwnFolder
path: null # <class>/*, or {train,val,test}/<class>/*
depth: 1 # how many levels down the class folders are

# Without given splits, classes are dealt at random. Training gets the rest.
val_share: 0.2
test_share: 0.2
seed: 0 # apart from `seed`, so that other episodes never move a class to another split
