"""Guards the AWS resources that an EKS cluster depends on."""

__version__ = "0.2.0"
