"""The machinery behind the timm and DeepLearningExamples loaders.

`samples`, `folders` and `shards` list a data set; `plan` orders an epoch; `recipe` and `graph`
describe the DALI pipeline, `engine` drives it, `repairs` deals with bad files, and `loader` is what
a training loop holds.
"""
