# The instance profiles that launcher.yaml names. The role that `ray up` would make for the head lacks iam:PassRole,
# so it could start no worker that has a profile. Once for each account:
#   aws cloudformation deploy --stack-name proofmill --template-file infra/launcher-roles.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=BUCKET
AWSTemplateFormatVersion: "2010-09-09"
Description: Roles of the head and the workers of a proofmill cluster
Parameters:
  Bucket:
    Type: String
    Description: The name of the bucket that holds the data, the cache and the runs
Resources:
  Storage:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/*"}
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns:
        - Ref: Storage
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns:
        - Ref: Storage
        # As in Ray's own role. The autoscaler lists, starts, tags and ends instances.
        - Fn::Sub: arn:${AWS::Partition}:iam::aws:policy/AmazonEC2FullAccess
      Policies:
        - PolicyName: start-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: iam:PassRole
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
                Condition:
                  StringEquals: {"iam:PassedToService": ec2.amazonaws.com}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: proofmill-worker
      Roles:
        - Ref: WorkerRole
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: proofmill-head
      Roles:
        - Ref: HeadRole
