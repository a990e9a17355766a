# A cluster's estate, in the resource types and lifecycle rules that terraform-aws-modules' vpc and eks modules use.
# The sandbox is reached through AWS_ENDPOINT_URL alone. It has no IAM or KMS, so roles are named and not made.
provider "aws" {
  default_tags {
    tags = { team = "platform" }
  }
}

variable "zones" {
  type    = number
  default = 2
}

variable "instance_type" {
  description = "Another one replaces the nodegroup."
  type        = string
  default     = "m5.large"
}

variable "node_group_description" {
  description = "Another one replaces the nodes' security group."
  type        = string
  default     = "Nodes"
}

locals {
  name  = "shop"
  zones = slice(["us-east-1a", "us-east-1b", "us-east-1c"], 0, var.zones)
}

output "ids" {
  value = {
    vpc                 = aws_vpc.this.id
    private_subnets     = aws_subnet.private[*].id
    public_subnets      = aws_subnet.public[*].id
    private_tables      = aws_route_table.private[*].id
    public_table        = aws_route_table.public.id
    private_acl         = aws_network_acl.private.id
    default_acl         = aws_default_network_acl.this.id
    nat_gateway         = aws_nat_gateway.this.id
    internet_gateway    = aws_internet_gateway.this.id
    cluster             = aws_eks_cluster.this.arn
    cluster_group       = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
    control_plane_group = aws_security_group.cluster.id
    node_group          = aws_security_group.node.id
    metrics_rule        = aws_vpc_security_group_ingress_rule.metrics.id
    egress_rule         = aws_vpc_security_group_egress_rule.all.id
    launch_template     = aws_launch_template.workers.id
    nodegroup           = aws_eks_node_group.workers.arn
    scaling_group       = aws_eks_node_group.workers.resources[0].autoscaling_groups[0].name
  }
}
