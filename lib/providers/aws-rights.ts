/** An Auto Scaling group without this tag is never touched. The provider checks it, and so does IAM. */
export const OPT_IN_TAG = { key: 'seatrial.dev/allow-node-removal', value: 'true' } as const;

/** What following an EKS upgrade calls, as the access role or `eks.roleArn`, with or without an allowance. It only reads. */
export const EKS_UPDATE_ACTIONS = ['eks:ListNodegroups', 'eks:ListUpdates', 'eks:DescribeUpdate'];

export const HOOK_ACTION = 'lambda:InvokeFunction';
