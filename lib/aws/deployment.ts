/** What the stack tells its functions about itself. On a terminal there is none of it. */
export interface Deployment {
  stack: string | undefined;
  region: string | undefined;
  topicArn: string | undefined;
  /** The role with the stable name, which clusters grant access to. */
  accessRoleArn: string | undefined;
}

export function deploymentOf(): Deployment {
  const { env } = process;
  return {
    stack: env.SEATRIAL_STACK || undefined,
    region: env.AWS_REGION || undefined,
    topicArn: env.SEATRIAL_TOPIC_ARN || undefined,
    accessRoleArn: env.SEATRIAL_ACCESS_ROLE_ARN || undefined,
  };
}
