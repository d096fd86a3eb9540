export const Grants = () => null;
