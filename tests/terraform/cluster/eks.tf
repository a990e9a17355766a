resource "aws_eks_cluster" "this" {
  name                      = local.name
  role_arn                  = "arn:aws:iam::123456789012:role/shop-cluster"
  enabled_cluster_log_types = ["api", "audit"]

  access_config {
    authentication_mode = "API"
  }

  vpc_config {
    # EKS keeps a control plane in the zones that it was made in.
    subnet_ids              = slice(aws_subnet.private[*].id, 0, 2)
    security_group_ids      = [aws_security_group.cluster.id]
    endpoint_private_access = true
    endpoint_public_access  = true
    public_access_cidrs     = ["203.0.113.0/24"]
  }

  depends_on = [aws_security_group_rule.cluster, aws_security_group_rule.node]
}

resource "aws_ec2_tag" "cluster_group" {
  resource_id = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
  key         = "team"
  value       = "platform"
}

resource "aws_security_group" "cluster" {
  name_prefix = "${local.name}-cluster-"
  description = "Control plane"
  vpc_id      = aws_vpc.this.id

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_security_group_rule" "cluster" {
  security_group_id        = aws_security_group.cluster.id
  type                     = "ingress"
  description              = "API from nodes"
  protocol                 = "tcp"
  from_port                = 443
  to_port                  = 443
  source_security_group_id = aws_security_group.node.id
}

resource "aws_security_group" "node" {
  name_prefix = "${local.name}-node-"
  description = var.node_group_description
  vpc_id      = aws_vpc.this.id

  tags = {
    "kubernetes.io/cluster/${local.name}" = "owned"
    "karpenter.sh/discovery"              = local.name
  }

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_security_group_rule" "node" {
  for_each = {
    kubelet  = { protocol = "tcp", port = 10250, self = null }
    webhooks = { protocol = "tcp", port = 443, self = null }
    dns_tcp  = { protocol = "tcp", port = 53, self = true }
    dns_udp  = { protocol = "udp", port = 53, self = true }
  }

  security_group_id        = aws_security_group.node.id
  type                     = "ingress"
  description              = each.key
  protocol                 = each.value.protocol
  from_port                = each.value.port
  to_port                  = each.value.port
  self                     = each.value.self
  source_security_group_id = each.value.self == true ? null : aws_security_group.cluster.id
}

resource "aws_vpc_security_group_ingress_rule" "metrics" {
  security_group_id = aws_security_group.node.id
  description       = "Metrics"
  ip_protocol       = "tcp"
  from_port         = 9100
  to_port           = 9100
  cidr_ipv4         = aws_vpc.this.cidr_block
  tags              = { Name = "metrics" }
}

resource "aws_vpc_security_group_egress_rule" "all" {
  security_group_id = aws_security_group.node.id
  ip_protocol       = "-1"
  cidr_ipv4         = "0.0.0.0/0"
  tags              = { Name = "all" }
}

resource "aws_launch_template" "workers" {
  name_prefix            = "workers-"
  update_default_version = true
  vpc_security_group_ids = [aws_security_group.node.id]

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_eks_node_group" "workers" {
  cluster_name           = aws_eks_cluster.this.name
  node_group_name_prefix = "workers-"
  node_role_arn          = "arn:aws:iam::123456789012:role/shop-nodes"
  subnet_ids             = aws_subnet.private[*].id
  instance_types         = [var.instance_type]
  labels                 = { role = "workers" }

  launch_template {
    id      = aws_launch_template.workers.id
    version = aws_launch_template.workers.default_version
  }

  scaling_config {
    min_size     = 2
    max_size     = 6
    desired_size = 3
  }

  update_config {
    max_unavailable_percentage = 33
  }

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [scaling_config[0].desired_size]
  }
}
