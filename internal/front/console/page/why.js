export const Why = () => null;
