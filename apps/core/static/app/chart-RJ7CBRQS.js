import{a}from"./chunk-LR7LZS54.js";import"./chunk-BHWLHFNK.js";import"./chunk-JT7HZL7Z.js";import"./chunk-IUEISO44.js";export{a as Chart};
