"""Stands in for DeepLearningExamples' module, on a machine where its own DALI code fails."""

DATA_BACKEND_CHOICES = ["pytorch", "synthetic"]


def get_dali_train_loader(dali_cpu=False):
    raise NotImplementedError


def get_dali_val_loader():
    raise NotImplementedError
