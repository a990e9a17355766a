"""The only code that knows DynamoDB or SQS."""
