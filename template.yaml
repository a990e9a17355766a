# The lines between `# make generate` and `# end` follow from the kinds' declarations. Change those, and run it.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: undrift reverts console edits to the AWS resources that an EKS cluster depends on.

Parameters:
  GuardClusters:
    Description: The clusters to guard, now and as they appear. Names, tag:KEY=VALUE or *, separated by commas.
    Type: String
    Default: ""
    MaxLength: 1000  # A function's variables take 4 KB in all.
    AllowedPattern: ^$|^ *(\*|[0-9A-Za-z][\w-]*|tag:[^,=]+=[^,]*) *(, *(\*|[0-9A-Za-z][\w-]*|tag:[^,=]+=[^,]*) *)*$
    ConstraintDescription: must be clusters' names, tag:KEY=VALUE or *, separated by commas
  Trust:
    Description: The IAM roles and users whose changes to those clusters are followed, separated by commas.
    Type: String
    Default: ""
    MaxLength: 1500
    AllowedPattern: ^$|^ *arn:[a-z*-]+:iam::[0-9*]+:(role|user)/[\w+=.@/*?-]+ *(, *arn:[a-z*-]+:iam::[0-9*]+:(role|user)/[\w+=.@/*?-]+ *)*$
    ConstraintDescription: must be the ARNs of IAM roles or users, separated by commas
  Mode:
    Description: The mode that those clusters are adopted in.
    Type: String
    Default: protect
    AllowedValues: [alert, console, protect, enforce]
  AlertEmail:
    Description: An address to e-mail alerts to. It must confirm the subscription.
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@\s]+@[^@\s]+$
    ConstraintDescription: must be one e-mail address, or empty
  SlackWebhook:
    Description: Where the Slack webhook's URL is kept. An SSM parameter's name or ARN, or a secret's full ARN.
    Type: String
    Default: ""
    AllowedPattern: ^[\w./-]*$|^arn:aws[a-z-]*:(ssm|secretsmanager):[a-z0-9-]+:\d{12}:(parameter/[\w./-]+|secret:[\w./+=@-]+-\w{6})$
    ConstraintDescription: must be an SSM parameter's name or ARN, or a secret's full ARN, and never the URL itself
  CentralTopicArn:
    Description: A second SNS topic, in any account, that also gets every alert and alarm.
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]+$
    ConstraintDescription: must be the ARN of a standard SNS topic, or empty
  ReadOnly:
    Description: With true, the role cannot write to guarded resources, and alerts say what it would have done.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  PermissionsBoundary:
    Description: The ARN of a managed policy to set as the boundary of the stack's roles.
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:aws[a-z-]*:iam::(\d{12}|aws):policy/.+$
    ConstraintDescription: must be the ARN of a managed policy, or empty
  TopicKeyArn:
    Description: A KMS key for the topic, which CloudWatch must be allowed to use. Without one, the stack makes a key.
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+$
    ConstraintDescription: must be the ARN of a KMS key, or empty
  RetentionDays:
    Description: How long the history keeps an incident.
    Type: String  # A Number could be 1.5, and the function would not start.
    Default: "400"
    AllowedPattern: ^[1-9]\d{0,4}$
    ConstraintDescription: must be a whole number of days
  LogRetentionDays:
    Description: How long the functions' logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  CreateDashboard:
    Description: Whether to add a CloudWatch dashboard.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]

Conditions:
  CanRepair: !Equals [!Ref ReadOnly, "false"]
  GuardsClusters: !Not [!Equals [!Ref GuardClusters, ""]]
  HasTrust: !Not [!Equals [!Ref Trust, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasCentralTopic: !Not [!Equals [!Ref CentralTopicArn, ""]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasOtherTopics: !Or [!Condition HasCentralTopic, !Condition HasEmail]
  HasSlack: !Not [!Equals [!Ref SlackWebhook, ""]]
  MakesKey: !Equals [!Ref TopicKeyArn, ""]

# The role and the three policies for people share these lists.
Mappings:
  Actions:
    Guarded:
      # make generate: Actions
      Read:
        - autoscaling:DescribeAutoScalingGroups
        - cloudtrail:LookupEvents
        - ec2:DescribeDhcpOptions
        - ec2:DescribeInstances
        - ec2:DescribeLaunchTemplateVersions
        - ec2:DescribeLaunchTemplates
        - ec2:DescribeManagedPrefixLists
        - ec2:DescribeNatGateways
        - ec2:DescribeNetworkAcls
        - ec2:DescribeNetworkInterfaces
        - ec2:DescribeRouteTables
        - ec2:DescribeSecurityGroupRules
        - ec2:DescribeSecurityGroups
        - ec2:DescribeSubnets
        - ec2:DescribeVpcAttribute
        - ec2:DescribeVpcEndpoints
        - ec2:DescribeVpcPeeringConnections
        - ec2:DescribeVpcs
        - ec2:GetManagedPrefixListEntries
        - ec2:GetSecurityGroupsForVpc
        - eks:DescribeAccessEntry
        - eks:DescribeAddon
        - eks:DescribeCluster
        - eks:DescribeFargateProfile
        - eks:DescribeNodegroup
        - eks:DescribePodIdentityAssociation
        - eks:DescribeUpdate
        - eks:ListAccessEntries
        - eks:ListAddons
        - eks:ListAssociatedAccessPolicies
        - eks:ListClusters
        - eks:ListFargateProfiles
        - eks:ListNodegroups
        - eks:ListPodIdentityAssociations
        - elasticloadbalancing:DescribeListeners
        - elasticloadbalancing:DescribeLoadBalancerAttributes
        - elasticloadbalancing:DescribeLoadBalancers
        - elasticloadbalancing:DescribeTags
        - elasticloadbalancing:DescribeWebACLAssociation
        - elasticloadbalancing:GetLoadBalancerWebACL
        - iam:GetOpenIDConnectProvider
        - iam:GetRole
        - iam:GetRolePolicy
        - iam:ListAttachedRolePolicies
        - iam:ListRolePolicies
        - kms:DescribeKey
        - kms:GetKeyPolicy
        - wafv2:GetWebACL
        - wafv2:GetWebACLForResource
        - wafv2:ListResourcesForWebACL
        - wafv2:ListWebACLs
      Repair:
        - autoscaling:CreateOrUpdateTags
        - autoscaling:DeleteTags
        - ec2:AssociateDhcpOptions
        - ec2:AssociateRouteTable
        - ec2:AuthorizeSecurityGroupEgress
        - ec2:AuthorizeSecurityGroupIngress
        - ec2:CreateNetworkAclEntry
        - ec2:CreateRoute
        - ec2:CreateTags
        - ec2:DeleteNetworkAclEntry
        - ec2:DeleteRoute
        - ec2:DeleteTags
        - ec2:ModifyManagedPrefixList
        - ec2:ModifySecurityGroupRules
        - ec2:ModifySubnetAttribute
        - ec2:ModifyVpcAttribute
        - ec2:ReplaceNetworkAclAssociation
        - ec2:ReplaceNetworkAclEntry
        - ec2:ReplaceRoute
        - ec2:ReplaceRouteTableAssociation
        - ec2:RevokeSecurityGroupEgress
        - ec2:RevokeSecurityGroupIngress
        - ec2:UpdateSecurityGroupRuleDescriptionsEgress
        - ec2:UpdateSecurityGroupRuleDescriptionsIngress
        - eks:TagResource
        - eks:UntagResource
        - eks:UpdateClusterConfig
        - eks:UpdateNodegroupConfig
        - elasticloadbalancing:AddTags
        - elasticloadbalancing:CreateWebACLAssociation
        - elasticloadbalancing:DeleteWebACLAssociation
        - elasticloadbalancing:ModifyLoadBalancerAttributes
        - elasticloadbalancing:RemoveTags
        - elasticloadbalancing:SetSecurityGroups
        - wafv2:AssociateWebACL
      RepairUnscoped:
        - elasticloadbalancing:SetWebAcl
        - wafv2:DisassociateWebACL
      Resize:
        - autoscaling:UpdateAutoScalingGroup
      Undo:
        - ec2:DisassociateRouteTable
      # end
    Stack:
      Table: [dynamodb:BatchGetItem, dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query, dynamodb:UpdateItem]
      Inspect:
        - cloudformation:DescribeStacks
        - events:DescribeRule
        - events:ListTargetsByRule
        - kms:DescribeKey
        - kms:GetKeyPolicy
        - sns:GetSubscriptionAttributes
        - sns:GetTopicAttributes
        - sns:ListSubscriptionsByTopic
        - sqs:GetQueueAttributes
      # An organisation's trail belongs to another account, and a listing has no resource.
      Trails:
        - cloudformation:ListStacks
        - cloudtrail:DescribeTrails
        - cloudtrail:GetEventSelectors
        - cloudtrail:GetTrailStatus
        - cloudwatch:DescribeAlarmHistory
        - cloudwatch:DescribeAlarms

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    Layers: [!Ref CoreLayer]
    Environment:
      Variables:
        UNDRIFT_STACK_NAME: !Ref AWS::StackName
        UNDRIFT_TABLE_NAME: !Ref Table
        UNDRIFT_TOPIC_ARN: !Ref Topic
        UNDRIFT_EMAIL_TOPIC_ARN: !If [HasEmail, !Ref EmailTopic, ""]
        UNDRIFT_QUEUE_URL: !Ref RecheckQueue
        UNDRIFT_DEAD_LETTER_QUEUE_URL: !Ref DeadLetterQueue
        UNDRIFT_ROLE_ARN: !GetAtt ReconcileRole.Arn
        UNDRIFT_RETENTION_DAYS: !Ref RetentionDays
        UNDRIFT_READ_ONLY: !Ref ReadOnly
        UNDRIFT_CENTRAL_TOPIC_ARN: !Ref CentralTopicArn
        UNDRIFT_GUARD_CLUSTERS: !Ref GuardClusters
        UNDRIFT_TRUST: !Ref Trust
        UNDRIFT_MODE: !Ref Mode

Resources:
  # State

  # DynamoDB encrypts every table. Its own key, the default, puts no KMS call before a repair.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate  # A first deploy that fails leaves no table behind.
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  RecheckQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 1440  # Six function timeouts, as Lambda asks, so that a throttled batch can be retried.
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true  # EventBridge and SNS cannot write under the aws/sqs KMS key.
      MessageRetentionPeriod: 1209600

  DeadLetterPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UndeliveredEvents
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetterQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt ChangeRule.Arn, !GetAtt TagRule.Arn, !GetAtt TaggingApiRule.Arn, !GetAtt ClusterRule.Arn]
          - Sid: UndeliveredAlerts
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetterQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!Ref Topic, !Ref AlarmTopic]

  # Triggers. undrift's own calls are let through too: their echo tells it the ids of the rules that it made.

  ChangeRule:
    Type: AWS::Events::Rule
    Properties:
      Description: EC2's calls that change or delete a resource of a kind that undrift guards
      State: ENABLED
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        detail-type: [AWS API Call via CloudTrail]
        # make generate: ChangeRule
        source:
          - aws.ec2
        detail:
          errorCode:
            - exists: false
          eventSource:
            - ec2.amazonaws.com
          eventName:
            - AssociateDhcpOptions
            - AssociateRouteTable
            - AssociateVpcCidrBlock
            - AuthorizeSecurityGroupEgress
            - AuthorizeSecurityGroupIngress
            - CreateNetworkAcl
            - CreateNetworkAclEntry
            - CreateRoute
            - CreateRouteTable
            - CreateSecurityGroup
            - CreateSubnet
            - CreateVpcEndpoint
            - DeleteEgressOnlyInternetGateway
            - DeleteLaunchTemplate
            - DeleteManagedPrefixList
            - DeleteNatGateway
            - DeleteNetworkAcl
            - DeleteNetworkAclEntry
            - DeleteRoute
            - DeleteRouteTable
            - DeleteSecurityGroup
            - DeleteSubnet
            - DeleteTransitGatewayVpcAttachment
            - DeleteVpc
            - DeleteVpcEndpoints
            - DeleteVpcPeeringConnection
            - DetachInternetGateway
            - DetachVpnGateway
            - DisassociateRouteTable
            - DisassociateVpcCidrBlock
            - ModifyLaunchTemplate
            - ModifyManagedPrefixList
            - ModifySecurityGroupRules
            - ModifySubnetAttribute
            - ModifyVpcAttribute
            - ModifyVpcEndpoint
            - ReplaceNetworkAclAssociation
            - ReplaceNetworkAclEntry
            - ReplaceRoute
            - ReplaceRouteTableAssociation
            - RestoreManagedPrefixListVersion
            - RevokeSecurityGroupEgress
            - RevokeSecurityGroupIngress
            - UpdateSecurityGroupRuleDescriptionsEgress
            - UpdateSecurityGroupRuleDescriptionsIngress
        # end
      Targets:
        - Id: reconcile
          Arn: !GetAtt ReconcileFunction.Arn
          RetryPolicy: {MaximumEventAgeInSeconds: 3600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  # A pattern holds 2,048 characters. IAM's calls reach only one Region of a partition: elsewhere, sweeps find them.
  ClusterRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Other services' calls that change or delete a resource of a kind that undrift guards
      State: ENABLED
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        detail-type: [AWS API Call via CloudTrail]
        # make generate: ClusterRule
        source:
          - aws.autoscaling
          - aws.eks
          - aws.elasticloadbalancing
          - aws.iam
          - aws.kms
          - aws.wafv2
        detail:
          errorCode:
            - exists: false
          $or:
            - eventSource:
                - autoscaling.amazonaws.com
              eventName:
                - CreateAutoScalingGroup
                - CreateOrUpdateTags
                - DeleteAutoScalingGroup
                - DeleteTags
                - UpdateAutoScalingGroup
            - eventSource:
                - eks.amazonaws.com
              eventName:
                - AssociateAccessPolicy
                - CreateAccessEntry
                - CreateAddon
                - CreateCluster
                - CreateNodegroup
                - CreatePodIdentityAssociation
                - DeleteAccessEntry
                - DeleteAddon
                - DeleteCluster
                - DeleteNodegroup
                - DeletePodIdentityAssociation
                - DisassociateAccessPolicy
                - UpdateAccessEntry
                - UpdateAddon
                - UpdateClusterConfig
                - UpdateClusterVersion
                - UpdateNodegroupConfig
                - UpdateNodegroupVersion
                - UpdatePodIdentityAssociation
            - eventSource:
                - elasticloadbalancing.amazonaws.com
              eventName:
                - CreateListener
                - CreateLoadBalancer
                - DeleteListener
                - DeleteLoadBalancer
                - ModifyListener
                - ModifyLoadBalancerAttributes
                - SetSecurityGroups
            - eventSource:
                - iam.amazonaws.com
              eventName:
                - AddClientIDToOpenIDConnectProvider
                - AttachRolePolicy
                - DeleteOpenIDConnectProvider
                - DeleteRole
                - DeleteRolePermissionsBoundary
                - DeleteRolePolicy
                - DetachRolePolicy
                - PutRolePermissionsBoundary
                - PutRolePolicy
                - RemoveClientIDFromOpenIDConnectProvider
                - UpdateAssumeRolePolicy
            - eventSource:
                - kms.amazonaws.com
              eventName:
                - CancelKeyDeletion
                - DisableKey
                - EnableKey
                - PutKeyPolicy
                - ScheduleKeyDeletion
            - eventSource:
                - wafv2.amazonaws.com
              eventName:
                - AssociateWebACL
                - DeleteWebACL
                - DisassociateWebACL
                - UpdateWebACL
        # end
      Targets:
        - Id: reconcile
          Arn: !GetAtt ReconcileFunction.Arn
          RetryPolicy: {MaximumEventAgeInSeconds: 3600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  # Most tag calls are about instances, volumes and target groups, which must not invoke the function.
  TagRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Tag calls on resources of a kind that undrift guards
      State: ENABLED
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        detail-type: [AWS API Call via CloudTrail]
        # make generate: TagRule
        source:
          - aws.ec2
          - aws.eks
          - aws.elasticloadbalancing
        detail:
          errorCode:
            - exists: false
          $or:
            - eventSource:
                - ec2.amazonaws.com
              eventName:
                - CreateTags
                - DeleteTags
              requestParameters:
                resourcesSet:
                  items:
                    resourceId:
                      - prefix: acl-
                      - prefix: rtb-
                      - prefix: sg-
                      - prefix: subnet-
                      - prefix: vpc-
                      - exists: false
            - eventSource:
                - eks.amazonaws.com
              eventName:
                - TagResource
                - UntagResource
              requestParameters:
                resourceArn:
                  - prefix: !Sub 'arn%3A${AWS::Partition}%3Aeks%3A${AWS::Region}%3A${AWS::AccountId}%3Acluster'
                  - prefix: !Sub 'arn%3A${AWS::Partition}%3Aeks%3A${AWS::Region}%3A${AWS::AccountId}%3Anodegroup'
                  - prefix: !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster'
                  - prefix: !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup'
                  - exists: false
            - eventSource:
                - elasticloadbalancing.amazonaws.com
              eventName:
                - AddTags
                - RemoveTags
              requestParameters:
                resourceArns:
                  - prefix: !Sub 'arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:loadbalancer/'
                  - exists: false
        # end
      Targets:
        - Id: reconcile
          Arn: !GetAtt ReconcileFunction.Arn
          RetryPolicy: {MaximumEventAgeInSeconds: 3600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  # A rule of its own, because a pattern holds 2,048 characters.
  TaggingApiRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Tag Editor and Tagging API calls on resources of a kind that undrift guards
      State: ENABLED
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        detail-type: [AWS API Call via CloudTrail]
        # make generate: TaggingApiRule
        source:
          - aws.tagging
        detail:
          errorCode:
            - exists: false
          eventSource:
            - tagging.amazonaws.com
          eventName:
            - TagResources
            - UntagResources
          requestParameters:
            resourceARNList:
              - prefix: !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-acl/'
              - prefix: !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:route-table/'
              - prefix: !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/'
              - prefix: !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/'
              - prefix: !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:vpc/'
              - prefix: !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/'
              - prefix: !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/'
              - prefix: !Sub 'arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:loadbalancer/'
              - exists: false
        # end
      Targets:
        - Id: reconcile
          Arn: !GetAtt ReconcileFunction.Arn
          RetryPolicy: {MaximumEventAgeInSeconds: 3600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  SweepRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Compares every guarded resource with its baseline, whatever happened to the events
      State: ENABLED
      ScheduleExpression: rate(5 minutes)
      Targets:
        - Id: reconcile
          Arn: !GetAtt ReconcileFunction.Arn
          RetryPolicy: {MaximumEventAgeInSeconds: 300}  # By then the next one is due.

  ChangePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReconcileFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ChangeRule.Arn

  ClusterPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReconcileFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ClusterRule.Arn

  TagPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReconcileFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt TagRule.Arn

  TaggingApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReconcileFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt TaggingApiRule.Arn

  SweepPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReconcileFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SweepRule.Arn

  # The engine

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: x86_64
      WorkingDirectory: .  # The build reads this template.
    Properties:
      LayerName: !Sub ${AWS::StackName}-core
      ContentUri: layers/core
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  # Outside any VPC, so that no drift can cut it off. No concurrency is reserved: a new account has none to spare.
  ReconcileFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Compares guarded resources with their baselines, and repairs or reports the drift
      CodeUri: functions/reconcile
      Handler: app.handler
      Role: !GetAtt ReconcileRole.Arn
      MemorySize: 512
      Timeout: 240
      RecursiveLoop: Allow  # Timers are messages that it sends to itself. Lambda would stop them after 16.
      LoggingConfig: {LogGroup: !Ref ReconcileLogs}
      Events:
        Rechecks:
          Type: SQS
          Properties:
            Queue: !GetAtt RecheckQueue.Arn
            BatchSize: 5  # With no batch window: any window can add 20 seconds.
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 4}  # A new account may run only 10 at once. Events need the rest.

  # A rule's dead-letter queue gets only what never reached Lambda. This catches what the handler failed on.
  ReconcileFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref ReconcileFunction
      Qualifier: $LATEST
      MaximumEventAgeInSeconds: 3600
      MaximumRetryAttempts: 2
      DestinationConfig:
        OnFailure: {Destination: !GetAtt DeadLetterQueue.Arn}

  ReconcileLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: observe
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Read
                Effect: Allow
                Action: !FindInMap [Actions, Guarded, Read]
                Resource: "*"
              - Sid: Table
                Effect: Allow
                Action: !FindInMap [Actions, Stack, Table]
                Resource: !GetAtt Table.Arn
              - Sid: Rechecks
                Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:SendMessage]
                Resource: !GetAtt RecheckQueue.Arn
              - Sid: DeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: Alerts
                Effect: Allow
                Action: sns:Publish
                Resource:
                  - !Ref Topic
                  - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                  - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
              - Sid: AlertKeys  # Whichever keys encrypt those topics, and only for those topics.
                Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringEquals:
                    kms:EncryptionContext:aws:sns:topicArn:
                      - !Ref Topic
                      - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                      - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
              - Sid: Logs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcileLogs.Arn
        - !If
          - CanRepair
          - PolicyName: repair
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: Repair
                  Effect: Allow
                  Action: !FindInMap [Actions, Guarded, Repair]
                  Resource:
                    # make generate: RepairResources
                    - !Sub 'arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:dhcp-options/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-acl/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:prefix-list/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:route-table/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group-rule/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*'
                    - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:vpc/*'
                    - !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*'
                    - !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*'
                    - !Sub 'arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:loadbalancer/*'
                    - !Sub 'arn:${AWS::Partition}:wafv2:${AWS::Region}:${AWS::AccountId}:regional/webacl/*'
                    # end
                - Sid: Resize  # EKS starts the names of its groups like this.
                  Effect: Allow
                  Action: !FindInMap [Actions, Guarded, Resize]
                  Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-*
                - Sid: RepairUnscoped
                  Effect: Allow
                  Action: !FindInMap [Actions, Guarded, RepairUnscoped]
                  Resource: "*"
                  Condition:
                    StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          - !Ref AWS::NoValue

  # Alerts

  # CloudWatch cannot publish to a topic under the aws/sns key, whose policy cannot be changed.
  TopicKey:
    Type: AWS::KMS::Key
    Condition: MakesKey
    Properties:
      Description: !Sub Encrypts the alerts of the ${AWS::StackName} stack
      PendingWindowInDays: 7
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Sid: IamPoliciesApply
            Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, kms:GenerateDataKey*]
            Resource: "*"
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !If [MakesKey, !Ref TopicKey, !Ref TopicKeyArn]

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SweepAlarm.Arn
                  - !GetAtt FailureAlarm.Arn
                  - !GetAtt DeadLetterAlarm.Arn
                  - !If [HasOtherTopics, !GetAtt CopyFailureAlarm.Arn, !Ref AWS::NoValue]

  # People get text, and programs get JSON. SNS can vary a message by protocol only by dropping its attributes.
  EmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasEmail
    Properties:
      DisplayName: undrift
      KmsMasterKeyId: !If [MakesKey, !Ref TopicKey, !Ref TopicKeyArn]

  EmailTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasEmail
    Properties:
      Topics: [!Ref EmailTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref EmailTopic
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SweepAlarm.Arn
                  - !GetAtt FailureAlarm.Arn
                  - !GetAtt DeadLetterAlarm.Arn
                  - !GetAtt CopyFailureAlarm.Arn

  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref EmailTopic
      Protocol: email
      Endpoint: !Ref AlertEmail

  SlackFunction:
    Type: AWS::Serverless::Function
    Condition: HasSlack
    Properties:
      Description: Posts undrift's alerts and alarms to Slack
      CodeUri: functions/slack
      Handler: app.handler
      Role: !GetAtt SlackRole.Arn
      MemorySize: 256
      Timeout: 60
      LoggingConfig: {LogGroup: !Ref SlackLogs}
      Environment:
        Variables:
          UNDRIFT_SLACK_WEBHOOK: !Ref SlackWebhook

  SlackPermission:
    Type: AWS::Lambda::Permission
    Condition: HasSlack
    Properties:
      FunctionName: !Ref SlackFunction
      Action: lambda:InvokeFunction
      Principal: sns.amazonaws.com
      SourceArn: !Ref Topic

  SlackSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasSlack
    DependsOn: [DeadLetterPolicy, SlackPermission]
    Properties:
      TopicArn: !Ref Topic
      Protocol: lambda
      Endpoint: !GetAtt SlackFunction.Arn
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn}

  SlackFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Condition: HasSlack
    Properties:
      FunctionName: !Ref SlackFunction
      Qualifier: $LATEST
      MaximumEventAgeInSeconds: 3600
      MaximumRetryAttempts: 2
      DestinationConfig:
        OnFailure: {Destination: !GetAtt DeadLetterQueue.Arn}

  SlackLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasSlack
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  SlackRole:
    Type: AWS::IAM::Role
    Condition: HasSlack
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: post
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Webhook
                Effect: Allow
                Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
                # Conditions cannot look inside a string. This takes the first ARN in a text that holds the value
                # and then the ARN of the parameter of that name, less the doubled slash that "/name" leaves.
                Resource: !Sub
                  - arn:${First}
                  - First: !Select
                      - 1
                      - !Split
                        - "arn:"
                        - !Join
                          - /
                          - !Split
                            - //
                            - !Sub ${SlackWebhook}arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${SlackWebhook}
              - Sid: Receipts  # What became of each post, for `undrift doctor`. The reconcile function never reads these.
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals: {dynamodb:LeadingKeys: [receipt]}
              - Sid: DeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: Logs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SlackLogs.Arn

  # Watching the watcher
  #
  # An alarm that fires tells the stack's topics itself. The relay takes it to the central topic, which an alarm cannot
  # reach. `OK` goes through the relay alone, which drops the one that every new alarm begins with.

  # It has no key, so that the central topic hears of it when the others' key is disabled. An alarm holds no secret.
  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref AlarmTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref AlarmTopic
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SweepAlarm.Arn
                  - !GetAtt FailureAlarm.Arn
                  - !GetAtt DeadLetterAlarm.Arn
                  - !If [HasOtherTopics, !GetAtt CopyFailureAlarm.Arn, !Ref AWS::NoValue]

  RelayFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Passes undrift's alarms on to its topics
      CodeUri: functions/relay
      Handler: app.handler
      Role: !GetAtt RelayRole.Arn
      MemorySize: 256
      Timeout: 300
      LoggingConfig: {LogGroup: !Ref RelayLogs}

  RelayPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref RelayFunction
      Action: lambda:InvokeFunction
      Principal: sns.amazonaws.com
      SourceArn: !Ref AlarmTopic

  RelaySubscription:
    Type: AWS::SNS::Subscription
    DependsOn: [DeadLetterPolicy, RelayPermission]
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: lambda
      Endpoint: !GetAtt RelayFunction.Arn
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn}

  RelayFailures:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref RelayFunction
      Qualifier: $LATEST
      MaximumEventAgeInSeconds: 21600  # The longest. An account that is out of concurrency also stops the sweeps.
      MaximumRetryAttempts: 2
      DestinationConfig:
        OnFailure: {Destination: !GetAtt DeadLetterQueue.Arn}

  RelayLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Alerts
                Effect: Allow
                Action: sns:Publish
                Resource:
                  - !Ref Topic
                  - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                  - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
              - Sid: AlertKeys
                Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringEquals:
                    kms:EncryptionContext:aws:sns:topicArn:
                      - !Ref Topic
                      - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                      - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
              - Sid: DeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: Logs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RelayLogs.Arn

  SweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        undrift has not finished a sweep for 20 minutes, so drift may go unnoticed.
        Run: undrift doctor --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: undrift
      MetricName: Sweeps
      Dimensions: [{Name: service, Value: undrift}, {Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 4
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 20}  # Or the time before the stack existed would count.
      AlarmActions: [!Ref AlarmTopic, !Ref Topic, !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]]
      OKActions: [!Ref AlarmTopic]

  FailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        undrift keeps failing to read or repair a guarded resource, or to publish an alert.
        Run: undrift status --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: undrift
      MetricName: Failures
      Dimensions: [{Name: service, Value: undrift}, {Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic, !Ref Topic, !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]]
      OKActions: [!Ref AlarmTopic]

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        undrift gave up on an event, a recheck or a message. It is in the dead-letter queue.
        Run: undrift doctor --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore  # A queue that is idle for six hours stops reporting.
      AlarmActions: [!Ref AlarmTopic, !Ref Topic, !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]]
      OKActions: [!Ref AlarmTopic]

  # The function logs this when a topic refuses a copy for good, or has failed for five minutes.
  CopyFailureFilter:
    Type: AWS::Logs::MetricFilter
    Condition: HasOtherTopics
    Properties:
      LogGroupName: !Ref ReconcileLogs
      FilterPattern: '"Could not publish to the"'
      MetricTransformations:
        - {MetricNamespace: undrift, MetricName: !Sub "${AWS::StackName}-CopyFailures", MetricValue: "1"}

  CopyFailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasOtherTopics
    Properties:
      AlarmDescription: !Sub >-
        undrift could not copy an alert to the central or e-mail topic.
        Run: undrift doctor --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: undrift
      MetricName: !Sub ${AWS::StackName}-CopyFailures
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic, !Ref Topic, !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]]
      OKActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}  # Dashboard names are global in an account.
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 2, "properties": {"title": "Health",
            "alarms": ["${SweepAlarm.Arn}", "${FailureAlarm.Arn}", "${DeadLetterAlarm.Arn}"]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Work",
            "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["undrift", "Repairs", "service", "undrift", "stack", "${AWS::StackName}"],
              ["undrift", "Failures", "service", "undrift", "stack", "${AWS::StackName}"],
              ["undrift", "Sweeps", "service", "undrift", "stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Reconcile function",
            "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/Lambda", "Invocations", "FunctionName", "${ReconcileFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ReconcileFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ReconcileFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${ReconcileFunction}", {"stat": "Maximum", "yAxis": "right"}]]}},
          {"type": "log", "width": 24, "height": 8, "properties": {"title": "Incidents", "region": "${AWS::Region}",
            "query": "SOURCE '${ReconcileLogs}' | filter message = 'Incident' | fields @timestamp, incident, resource, state | sort @timestamp desc"}}
        ]}

  # Policies for people, attached to nobody.

  ViewerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: undrift's commands that only read
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Sid: Read, Effect: Allow, Action: !FindInMap [Actions, Guarded, Read], Resource: "*"}
          - {Sid: Trails, Effect: Allow, Action: !FindInMap [Actions, Stack, Trails], Resource: "*"}
          - Sid: Inspect
            Effect: Allow
            Action: !FindInMap [Actions, Stack, Inspect]
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
              - !GetAtt ChangeRule.Arn
              - !GetAtt ClusterRule.Arn
              - !GetAtt TagRule.Arn
              - !GetAtt TaggingApiRule.Arn
              - !GetAtt SweepRule.Arn
              - !GetAtt RecheckQueue.Arn
              - !GetAtt DeadLetterQueue.Arn
              - !If [MakesKey, !GetAtt TopicKey.Arn, !Ref TopicKeyArn]
              - !Ref Topic
              - !Ref AlarmTopic
              - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
          - {Sid: Table, Effect: Allow, Action: ["dynamodb:GetItem", "dynamodb:Query"], Resource: !GetAtt Table.Arn}

  # `doctor` also needs the viewer policy: with its rights, this one would pass IAM's 6,144 characters.
  OnCallPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Every undrift command but doctor. This is a network administrator's right.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Sid: Read, Effect: Allow, Action: !FindInMap [Actions, Guarded, Read], Resource: "*"}
          - {Sid: Trails, Effect: Allow, Action: !FindInMap [Actions, Stack, Trails], Resource: "*"}
          - {Sid: Stack, Effect: Allow, Action: "cloudformation:DescribeStacks", Resource: !Sub "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*"}
          - {Sid: Table, Effect: Allow, Action: !FindInMap [Actions, Stack, Table], Resource: !GetAtt Table.Arn}
          - {Sid: Rechecks, Effect: Allow, Action: "sqs:SendMessage", Resource: !GetAtt RecheckQueue.Arn}
          - Sid: Alerts
            Effect: Allow
            Action: sns:Publish
            Resource:
              - !Ref Topic
              - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
              - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
          - Sid: AlertKeys
            Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
            Condition:
              StringEquals:
                kms:EncryptionContext:aws:sns:topicArn:
                  - !Ref Topic
                  - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                  - !If [HasCentralTopic, !Ref CentralTopicArn, !Ref AWS::NoValue]
          - Sid: Repair
            Effect: Allow
            Action: !FindInMap [Actions, Guarded, Repair]
            Resource:
              # make generate: RepairResources
              - !Sub 'arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:dhcp-options/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-acl/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:prefix-list/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:route-table/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group-rule/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:vpc/*'
              - !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*'
              - !Sub 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*'
              - !Sub 'arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:loadbalancer/*'
              - !Sub 'arn:${AWS::Partition}:wafv2:${AWS::Region}:${AWS::AccountId}:regional/webacl/*'
              # end
          - Sid: Resize
            Effect: Allow
            Action: !FindInMap [Actions, Guarded, Resize]
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-*
          - Sid: RepairUnscoped
            Effect: Allow
            Action: !FindInMap [Actions, Guarded, RepairUnscoped]
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          - Sid: Undo  # Writes that no repair needs, such as putting back a subnet's move to the main table.
            Effect: Allow
            Action: !FindInMap [Actions, Guarded, Undo]
            Resource:
              # make generate: UndoResources
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:route-table/*'
              - !Sub 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*'
              # end

  # Attach it beside the on-call policy. As one policy, the two can pass IAM's 6,144 characters.
  AdminPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Beside undrift's on-call policy, the stack's rules, function, dead letters and logs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Switch
            Effect: Allow
            Action: [events:DisableRule, events:EnableRule]
            Resource:
              - !GetAtt ChangeRule.Arn
              - !GetAtt ClusterRule.Arn
              - !GetAtt TagRule.Arn
              - !GetAtt TaggingApiRule.Arn
              - !GetAtt SweepRule.Arn
          - {Sid: Invoke, Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt ReconcileFunction.Arn}
          - Sid: DeadLetters
            Effect: Allow
            Action: [sqs:DeleteMessage, sqs:PurgeQueue, sqs:ReceiveMessage]
            Resource: !GetAtt DeadLetterQueue.Arn
          - Sid: Logs
            Effect: Allow
            Action: logs:FilterLogEvents
            Resource:
              - !GetAtt ReconcileLogs.Arn
              - !GetAtt RelayLogs.Arn
              - !If [HasSlack, !GetAtt SlackLogs.Arn, !Ref AWS::NoValue]

Outputs:
  Version:
    Value: 0.2.0
  StackName:
    Value: !Ref AWS::StackName
  TableName:
    Value: !Ref Table
  TopicArn:
    Description: Subscribe to this for alerts
    Value: !Ref Topic
  EmailTopicArn:
    Condition: HasEmail
    Value: !Ref EmailTopic
  AlertEmail:
    Condition: HasEmail
    Value: !Ref AlertEmail
  SlackFunctionArn:
    Condition: HasSlack
    Value: !GetAtt SlackFunction.Arn
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  RelayFunctionArn:
    Value: !GetAtt RelayFunction.Arn
  AlarmNames:
    Value: !Join
      - ","
      - - !Ref SweepAlarm
        - !Ref FailureAlarm
        - !Ref DeadLetterAlarm
        - !If [HasOtherTopics, !Ref CopyFailureAlarm, !Ref AWS::NoValue]
  CentralTopicArn:
    Condition: HasCentralTopic
    Value: !Ref CentralTopicArn
  QueueUrl:
    Value: !Ref RecheckQueue
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  FunctionName:
    Value: !Ref ReconcileFunction
  RoleArn:
    Value: !GetAtt ReconcileRole.Arn
  RuleNames:
    Value: !Sub ${ChangeRule},${TagRule},${TaggingApiRule},${SweepRule},${ClusterRule}
  RetentionDays:
    Value: !Ref RetentionDays
  ReadOnly:
    Value: !Ref ReadOnly
  GuardClusters:
    Condition: GuardsClusters
    Value: !Ref GuardClusters
  Trust:
    Condition: HasTrust
    Value: !Ref Trust
  Mode:
    Value: !Ref Mode
  ViewerPolicyArn:
    Value: !Ref ViewerPolicy
  OnCallPolicyArn:
    Value: !Ref OnCallPolicy
  AdminPolicyArn:
    Value: !Ref AdminPolicy
