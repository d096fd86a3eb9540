export const Approvals = () => null;
export const useWaiting = () => 0;
